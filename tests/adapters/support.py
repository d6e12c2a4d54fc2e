def refund(order, amount=120, **more):
    return {"order": order, "amount": amount, **more}


def by_order(desk):
    return {each.arguments["order"]: each for each in desk.requests()}


def page_offers_edit(desk, request):
    page = desk.cast.supervisor.client.get(f"/inbox/{desk.gate(request).id}/").text
    assert 'value="approve"' in page
    return 'id="open-editor"' in page
