from django.urls import path

from gateway.asking import api as asking

urlpatterns = [
    path("approvals", asking.Approvals.as_view()),
    path("approvals/<uuid:approval_id>", asking.ApprovalDetail.as_view()),
    path("approvals/<uuid:approval_id>/claim", asking.ApprovalClaim.as_view()),
    path("approvals/<uuid:approval_id>/outcome", asking.ApprovalOutcome.as_view()),
]
