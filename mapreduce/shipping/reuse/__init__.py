"""What travels with a job so that its tasks can be kept, and its code compared with an earlier run's."""
