"""Signing in, and remembering when the password was last entered."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from accounts.setup import nobody_can_sign_in

FRESH_FOR = timedelta(minutes=10)
PASSWORD_ENTERED_AT = "password_entered_at"


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    next_page = "home"

    def get_context_data(self, **more: Any) -> dict[str, Any]:
        return super().get_context_data(nobody_yet=nobody_can_sign_in(), **more)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        # Django keeps the cookie of someone who signs in again, and a stolen copy would turn fresh with it.
        self.request.session.flush()
        response = super().form_valid(form)
        note_fresh_sign_in(self.request)
        return response


def note_fresh_sign_in(request: HttpRequest) -> None:
    request.session[PASSWORD_ENTERED_AT] = timezone.now().timestamp()


def password_is_fresh(request: HttpRequest) -> bool:
    entered: float = request.session.get(PASSWORD_ENTERED_AT, 0)
    return timezone.now().timestamp() - entered <= FRESH_FOR.total_seconds()
