"""The first set: five jobs each on logs, sales, text and sensors."""
