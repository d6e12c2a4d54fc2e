from stateward.adapters import Held, wait


def ask(desk):
    approval = desk.client.ask("refund", {"amount": 120}, policy=desk.policy)
    return Held(approval.id, approval.action, approval.status, approval.url)


def test_it_is_true_once_every_call_is_answered(desk):
    first, second = ask(desk), ask(desk)
    desk.approve(first.id)
    assert not wait([first, second], 0.1, client=desk.client)

    desk.reject(second.id)
    assert wait([first, second], client=desk.client)


def test_a_claim_with_no_outcome_is_no_answer(desk):
    call = ask(desk)
    desk.approve(call.id)
    desk.client.claim(call.id)
    assert not wait([call], 0.1, client=desk.client)

    desk.client.report(call.id)
    assert wait([call], 0, client=desk.client)


def test_with_nothing_held_a_loop_ends():
    assert not wait([])
