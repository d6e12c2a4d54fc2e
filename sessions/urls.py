from typing import Any

from django.urls import path

from sessions import session_page
from sessions.chat.page import chat_page
from sessions.list_page import session_list
from sessions.sockets import SessionSocket, TenantSocket

urlpatterns = [
    path("chat/", chat_page, name="chat"),
    path("sessions/", session_list, name="sessions"),
    path("sessions/<uuid:session_id>/", session_page.session_page, name="session"),
    path("sessions/<uuid:session_id>/updates/", session_page.updates, name="session-updates"),
    path("sessions/<uuid:session_id>/earlier/", session_page.earlier, name="session-earlier"),
    path("sessions/<uuid:session_id>/events/<int:seq>/", session_page.event_detail, name="session-event"),
    path("sessions/<uuid:session_id>/retry/", session_page.retry, name="session-retry"),
]

_sockets: dict[str, Any] = {
    "live/": TenantSocket.as_asgi(),
    "live/sessions/<uuid:session_id>/": SessionSocket.as_asgi(),
}
socket_patterns: list[Any] = [path(route, socket) for route, socket in _sockets.items()]
