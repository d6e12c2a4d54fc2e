from django.urls import path

from approvals import batch_page, claim_views, decision_page, inbox_page

urlpatterns = [
    path("inbox/", inbox_page.inbox, name="inbox"),
    path("inbox/count/", inbox_page.inbox_count, name="inbox-count"),
    path("inbox/batch/", batch_page.batch, name="batch"),
    path("inbox/batch/sign/", batch_page.sign, name="batch-sign"),
    path("inbox/<uuid:gate_id>/", decision_page.decision, name="decision"),
    path("inbox/<uuid:gate_id>/standing/", decision_page.decision_standing, name="decision-standing"),
    path("inbox/<uuid:gate_id>/sign/", decision_page.sign, name="decision-sign"),
    path("inbox/<uuid:gate_id>/claim/", claim_views.claim, name="decision-claim"),
    path("inbox/<uuid:gate_id>/release/", claim_views.release, name="decision-release"),
    path("inbox/<uuid:gate_id>/presence/", claim_views.presence, name="decision-presence"),
]
