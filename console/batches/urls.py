from django.urls import path

from console.batches import page

urlpatterns = [
    path("batches/", page.upload, name="batch-upload"),
    path("batches/run/", page.run, name="batch-run"),
]
