"""The standard ways to plan, judge, mend and answer, which strategies combine."""
