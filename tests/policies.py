from learning.models import storage
from learning.models.policy_file import policy_bytes


def write_policy(path, policy):
    storage.save(path, policy_bytes(policy))
