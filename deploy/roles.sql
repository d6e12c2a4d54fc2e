-- Run once, by a superuser, with psql. The passwords come from the environment.
\set ON_ERROR_STOP on
\getenv owner_password OWNER_PASSWORD
\getenv server_password SERVER_PASSWORD
CREATE ROLE stateward_owner LOGIN PASSWORD :'owner_password';
CREATE ROLE stateward LOGIN PASSWORD :'server_password';
CREATE DATABASE stateward OWNER stateward_owner ENCODING 'UTF8' TEMPLATE template0;
