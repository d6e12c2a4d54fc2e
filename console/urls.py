from django.urls import include, path

from console.demo_page import demo_page
from console.home_page import home

urlpatterns = [
    path("", home, name="home"),
    path("demo/", demo_page, name="demo"),
    path("overview/", include("console.overview.urls")),
    path("", include("console.batches.urls")),
    path("", include("console.webhooks.urls")),
]
