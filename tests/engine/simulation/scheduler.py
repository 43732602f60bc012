"""What kube-scheduler allows, for the world to act on and for the judge to reckon with."""

from collections import Counter

from quotagate.engine.model.selectors import Peers


def taken_by(pods):
    """What these pods take from their one node. A shared claim counts once."""
    taken = Counter()
    claims = {claim.key: claim for pod in pods for claim in pod.shared_claims}
    for each in (*pods, *claims.values()):
        taken.update(each.requests)
    return taken


def lacks(node, pods, there):
    """The resources of which the node has too little for these pods, beside those there."""
    before, after = taken_by(there), taken_by([*there, *pods])
    return {r for r, n in after.items() if n > before[r] and n > node.allocatable.get(r, 0)}


def selects(pod, node):
    return node.usable and pod.placement.allows(node.name, node.labels, node.taints)


def is_repelled(pod, node, placed):
    """`placed` has each other pod with its node."""
    for other, where in placed:
        for one, two in ((pod, other), (other, pod)):
            for rule in _peers(one).anti_affinity:
                if _is_about(rule, two) and _is_near(rule, node, where):
                    return True
    return False


def has_its_partners(pod, node, placed):
    """The first of pods that attract each other may go anywhere."""
    for rule in _peers(pod).affinity:
        partners = [where for other, where in placed if _is_about(rule, other)]
        is_first = not partners and _is_about(rule, pod)
        if not (is_first or any(_is_near(rule, node, where) for where in partners)):
            return False
    return True


def _peers(pod):
    return pod.placement.peers or Peers()


def _is_about(rule, pod):
    return rule.has(pod.namespace, pod.labels)


def _is_near(rule, node, other):
    return node.labels[rule.topology] == other.labels[rule.topology]
