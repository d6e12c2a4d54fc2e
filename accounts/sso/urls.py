from django.urls import path

from accounts.sso import views

urlpatterns = [
    path("sso/", views.begin, name="sso"),
    # django-allauth looks this name up, with the provider's id.
    path("sso/<slug:provider_id>/callback/", views.callback, name="openid_connect_callback"),
]
