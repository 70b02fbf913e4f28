"""References that are JMESPath. `syntax` and `evaluation` load `jmespath`, so import them late."""
