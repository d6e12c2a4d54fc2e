"""This product beside LangGraph, DBOS, Apache Burr and a bare insert-and-commit, on one PostgreSQL."""
