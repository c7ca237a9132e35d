"""`confirm`: test the attributes that go with each slice."""
