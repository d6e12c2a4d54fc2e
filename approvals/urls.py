from django.urls import path

from approvals import decision_page, inbox_page

urlpatterns = [
    path("inbox/", inbox_page.inbox, name="inbox"),
    path("inbox/count/", inbox_page.inbox_count, name="inbox-count"),
    path("inbox/<uuid:gate_id>/", decision_page.decision, name="decision"),
    path("inbox/<uuid:gate_id>/standing/", decision_page.decision_standing, name="decision-standing"),
    path("inbox/<uuid:gate_id>/sign/", decision_page.sign, name="decision-sign"),
]
