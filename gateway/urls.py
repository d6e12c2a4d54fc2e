from django.urls import path

from gateway import policy_pages

urlpatterns = [
    path("admin/request-policies/", policy_pages.policies, name="admin-request-policies"),
    path("admin/new-request-policy/", policy_pages.policy, name="admin-new-request-policy"),
    path("admin/request-policies/<slug:policy_name>/", policy_pages.policy, name="admin-request-policy"),
    path(
        "admin/request-policies/<slug:policy_name>/remove/",
        policy_pages.remove,
        name="admin-remove-request-policy",
    ),
]
