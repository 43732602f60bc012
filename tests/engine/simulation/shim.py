import re


def field(wait, name, plain):
    if name == "budgets":
        return [
            tuple(k.split("/")) for k in re.findall(r"(?:Budgets?|and) (\w+/w\w+)", wait.message)
        ]
    pattern = {
        "rival": r"pod \w+/(\S+) is released, has no node",
        "holder": r"held for pod \w+/([\w-]+)",
    }
    found = re.search(pattern[name], wait.message)
    return found and next(pod for pod in plain.pods if pod.name == found[1])
