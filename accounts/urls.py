from django.contrib.auth.views import LogoutView
from django.urls import path

from accounts.device_keys import enrol
from accounts.sign_in import SignIn

urlpatterns = [
    path("sign-in/", SignIn.as_view(), name="sign-in"),
    path("sign-out/", LogoutView.as_view(next_page="sign-in"), name="sign-out"),
    path("keys/", enrol, name="enrol-key"),
]
