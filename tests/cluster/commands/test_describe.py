from tests.support.cluster.waiting import wait_for


def test_kubectl_describe_says_why_a_pod_waits_with_the_numbers(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("a", 1, 1)
    cluster.pod("first", "a")
    cluster.wait_running("first", 1)
    cluster.pod("second", "a")

    def description():
        return cluster.kubectl("describe", "pod", "second").stdout

    wait_for(lambda: "AtMax" in description())
    assert "Waiting for 1 cpu: too little is left of quota a's max of 1." in description()
