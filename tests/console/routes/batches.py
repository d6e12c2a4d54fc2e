from tests.console.routes.roles import STAFF

PAGE_RULES = {"batches/": ("GET", STAFF), "batches/run/": ("POST", STAFF)}
