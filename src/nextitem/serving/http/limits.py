"""What one worker of the server accepts. docs/http.md states the same figures."""

BODY_BYTES = 2**20
HISTORY = 1000  # items of one request
LIST_LENGTH = 1000
EXPLAINED = 20  # each costs about as much as a batch of lists
TEXT = 1000  # characters of an id or a value
RULE_VALUES = 100  # attributes in `where`, values of each, and actions in `exclude_actions`
QUEUE = 256  # requests that wait to be scored
WAIT_SECONDS = 2
