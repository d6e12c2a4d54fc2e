from django.urls import path

from console.webhooks import pages

urlpatterns = [
    path("admin/webhooks/", pages.endpoint_list, name="admin-webhooks"),
    path("admin/webhooks/<uuid:endpoint_id>/", pages.endpoint_page, name="admin-webhook"),
]
