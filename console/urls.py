from django.urls import path

from console.home_page import home

urlpatterns = [
    path("", home, name="home"),
]
