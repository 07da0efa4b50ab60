"""What `import mrjob` gives a script. Each module has the name and the interface of one of mrjob's.

`mrjob.job` is the exception: it runs jobs, and so lies outside this package, above the code that does so.
"""

__version__ = "0.7.4"  # the release whose behaviour this follows
