"""The properties (metadata) of a server that tell a sandbox's hosts to misbehave."""

#: The hosts, with commas between, on which the build fails.
FAIL_ON = "sandbox_fail_on"
#: The same for the destinations of a resize or a cold migration.
FAIL_RESIZE_ON = "sandbox_fail_resize_on"
#: In either list, whichever host is tried first.
FIRST = "first"

#: How many seconds pass before each such failure.
FAIL_AFTER = "sandbox_fail_after"
#: How many more pass between the loss of its allocation and the call to the conductor.
RESCHEDULE_AFTER = "sandbox_reschedule_after"
MAX_SECONDS = 3600

#: The steps, with commas between, at which to wait. See the module ``pauses``.
PAUSE = "sandbox_pause"
