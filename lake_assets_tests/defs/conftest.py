import dagster as dg
import pytest

from lake_assets import build_definitions


class Deployment:
    """A project's definitions on an instance of their own, with no daemon."""

    def __init__(self, box, instance):
        self.box, self.instance, self.cursors = box, instance, {}
        self.resources, self.reported = {}, []

    @property
    def definitions(self):
        return build_definitions(self.box.root, resources=self.resources)

    def run(self, job, run_config=None, **options):
        job = self.definitions.resolve_job_def(job)
        return job.execute_in_process(
            run_config, instance=self.instance, raise_on_error=False, **options
        )

    def tick(self, feed):
        """The run that the feed's sensor asks for, or its reason not to."""
        definitions = self.definitions
        with dg.build_sensor_context(
            self.instance,
            self.cursors.get(feed),
            definitions=definitions,
            resources=definitions.resources,
        ) as context:
            tick = definitions.resolve_sensor_def(f"{feed}_files").evaluate_tick(context)
        self.cursors[feed], self.reported = tick.cursor, tick.asset_events
        for event in tick.asset_events:  # as the daemon does
            self.instance.report_runless_asset_event(event)
        return tick.run_requests[0] if tick.run_requests else tick.skip_message

    def asks_for_run(self, feed):
        return isinstance(self.tick(feed), dg.RunRequest)


@pytest.fixture
def dagster(box):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Deployment(box, instance)
