from django.urls import path

from audit.sealing import api

urlpatterns = [
    path("export", api.Export.as_view()),
    path("log", api.Log.as_view()),
    path("log/checkpoint", api.LatestCheckpoint.as_view()),
    path("log/consistency", api.ConsistencyProof.as_view()),
    path("sessions/<uuid:session_id>/events/<int:seq>/proof", api.InclusionProof.as_view()),
]
