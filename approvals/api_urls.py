from django.urls import path

from approvals import api

urlpatterns = [
    path("gates", api.GateList.as_view()),
    path("gates/<uuid:gate_id>", api.GateDetail.as_view()),
]
