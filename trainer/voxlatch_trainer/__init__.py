"""The workstation: enroll, train, evaluate and push."""
