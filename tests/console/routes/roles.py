ANYONE = ("supervisor", "support", "admin", "auditor")
STAFF, SIGNERS, ADMINS = ("supervisor", "support", "admin"), ("supervisor",), ("admin",)
