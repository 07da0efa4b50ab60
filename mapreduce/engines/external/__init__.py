"""Running a plan on another system's scheduler. An engine subclasses `ExternalEngine` and `Scheduler`."""
