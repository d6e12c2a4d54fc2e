from django.urls import path

from audit.erasure import api

urlpatterns = [
    path("erasures", api.Erasures.as_view()),
    path("holds", api.Holds.as_view()),
    path("holds/<uuid:hold_id>/lift", api.Lift.as_view()),
    path("retention", api.RetentionRule.as_view()),
]
