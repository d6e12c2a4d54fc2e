from django.urls import path

from audit.erasure import page

urlpatterns = [
    path("audit/erasure/", page.overview, name="erasure"),
    path("audit/erasure/erase/", page.erase, name="erase"),
    path("audit/erasure/retention/", page.retention, name="retention"),
    path("audit/erasure/holds/", page.place, name="place-hold"),
    path("audit/erasure/holds/<uuid:hold_id>/lift/", page.lift, name="lift-hold"),
]
