"""The Hugging Face Hub."""

from mapreduce.storage.objects.base import ObjectInfo, Objects

_KINDS_OF_REPOSITORY = ("datasets", "spaces", "buckets")  # The path of a model begins with none of them.


class HubObjects(Objects):
    """Makes requests of repositories, through huggingface_hub. A repository is like a bucket."""

    def holds_buckets(self, folder: str) -> bool:
        kind, *_ = names = folder.strip("/").split("/")
        owner_and_below = names[1:] if kind in _KINDS_OF_REPOSITORY else names
        return len(owner_and_below) < 2

    def descendants(self, folder: str) -> list[ObjectInfo]:
        """Return all the files below a folder, from one listing."""
        return self._find_all(folder)
