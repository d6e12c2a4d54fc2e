def refund(order, amount=120, **more):
    return {"order": order, "amount": amount, **more}


def by_order(desk):
    return {each.arguments["order"]: each for each in desk.requests()}
