"""What `import mrjob` gives a script. Each module has the name and the interface of one of mrjob's."""

__version__ = "0.7.4"  # the release whose behaviour this follows
