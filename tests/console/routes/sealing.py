API = {
    "api/v1/export": "GET",
    "api/v1/log": "GET",
    "api/v1/log/checkpoint": "GET",
    "api/v1/log/consistency": "GET",
    "api/v1/sessions/<uuid:session_id>/events/<int:seq>/proof": "GET",
}
