from accounts.roster import Projection, register_projection
from console.webhooks import endpoints, lanes, news
from console.webhooks.models import Endpoint
from ledger import outbox
from ledger.chores import register_chore
from sessions.commits import Follower, register_follower


def register() -> None:
    register_projection(
        Projection(endpoints.project, lambda tenant: Endpoint.objects.filter(tenant__id=tenant).delete())
    )
    register_follower(Follower(news.is_news, news.announce))
    outbox.register_handler(lanes.TOPIC, lanes.work_through)
    register_chore(lanes.tidy_deliveries, 300)
