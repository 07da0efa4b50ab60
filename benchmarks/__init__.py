"""Times the product and its peers on the same data, and checks that they give the same answers."""
