from tests.support.commands import fm

__all__ = ["fm"]
