"""The user's own modules. The client finds them (`search`), and a task imports them (`importer`)."""
