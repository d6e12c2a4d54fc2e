from django.urls import path

from sessions import api

urlpatterns = [
    path("sessions", api.SessionList.as_view()),
    path("sessions/<uuid:session_id>", api.SessionDetail.as_view()),
    path("sessions/<uuid:session_id>/events", api.SessionEvents.as_view()),
    path("sessions/<uuid:session_id>/inputs", api.SessionInputs.as_view()),
    path("sessions/<uuid:session_id>/settle", api.SessionSettle.as_view()),
    path("sessions/<uuid:session_id>/retry", api.SessionRetry.as_view()),
]
