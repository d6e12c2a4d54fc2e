"""Durations and costs, short enough for a chart."""

from datetime import timedelta
from decimal import Decimal

from django import template

register = template.Library()


@register.filter
def duration(length: timedelta) -> str:
    minutes, seconds = divmod(max(int(length.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


@register.filter
def dollars(money: Decimal | None) -> str:
    if money and money < Decimal("0.0001"):
        return "under $0.0001"
    return f"${money:.4f}" if money and money < 1 else f"${money or 0:,.2f}"
