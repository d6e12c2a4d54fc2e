from django.urls import path

from console.demo_page import demo_page
from console.home_page import home

urlpatterns = [
    path("", home, name="home"),
    path("demo/", demo_page, name="demo"),
]
