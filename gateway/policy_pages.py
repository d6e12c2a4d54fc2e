"""The admin's pages for request policies."""

from contextlib import suppress

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from accounts.access import MemberRequest, admin_page
from gateway.models import RequestPolicy
from gateway.policies import remove_policy
from gateway.policy_form import USUAL, PolicyForm, as_written, in_words, too_few_signers
from stateward._errors import RuleViolation

_SECTIONS = {
    "Who signs": ("roles", "quorum", "passkey", "editable", "batch"),
    "What it covers": ("actions", "unless"),
    "Money": ("amount", "currency", "over", "over_roles", "over_quorum"),
    "Time": ("expires", "remind", "outcome_within"),
}


@require_safe
@admin_page
def policies(request: MemberRequest) -> HttpResponse:
    found = RequestPolicy.objects.filter(tenant=request.member.tenant).order_by("name")
    rows = [(policy.name, in_words(policy), too_few_signers(policy)) for policy in found]
    return render(request, "gateway/policies.html", {"policies": rows})


@require_http_methods(["GET", "HEAD", "POST"])
@admin_page
def policy(request: MemberRequest, policy_name: str = "") -> HttpResponse:
    admin, ours = request.member, RequestPolicy.objects.filter(tenant=request.member.tenant)
    written = as_written(get_object_or_404(ours, name=policy_name)) if policy_name else USUAL
    form = PolicyForm(request.POST if request.method == "POST" else None, initial=written)
    form.fields["name"].disabled = bool(policy_name)
    if form.is_valid() and not policy_name and ours.filter(name=form.cleaned_data["name"]).exists():
        form.add_error("name", "A policy has that name already.")
    if form.is_valid():
        try:
            form.save(admin.tenant_id, admin.actor)
        except RuleViolation as violation:
            form.add_error(None, violation.reason)
        else:
            messages.success(request, f"Saved the policy {form.cleaned_data['name']}.")
            return redirect("admin-request-policies")
    sections = [(title, [form[name] for name in names]) for title, names in _SECTIONS.items()]
    return render(request, "gateway/policy.html", {"form": form, "sections": sections, "name": policy_name})


@require_POST
@admin_page
def remove(request: MemberRequest, policy_name: str) -> HttpResponse:
    admin = request.member
    get_object_or_404(RequestPolicy, tenant=admin.tenant, name=policy_name)
    with suppress(RuleViolation):  # another admin was quicker
        remove_policy(admin.tenant_id, policy_name, by=admin.actor)
    messages.success(request, f"Removed the policy {policy_name}.")
    return redirect("admin-request-policies")
