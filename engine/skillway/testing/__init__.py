"""Running a workflow without side effects: drills (fault injection) and test cases."""
