import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.atomic.PromotedToLock;
import org.apache.curator.retry.RetryNTimes;

/** The counter that takes a lock after its first conflict. Counter is the one that backs off instead. */
final class LockedCounter extends Counter {
    @Override
    DistributedAtomicLong counter(CuratorFramework client, Trial t) {
        PromotedToLock lock = PromotedToLock.builder()
                .lockPath(t.path + "/lock")
                .timeout(1, TimeUnit.MINUTES)
                .retryPolicy(new RetryNTimes(100, 0))
                .build();
        return new DistributedAtomicLong(client, t.path + "/counter", new RetryNTimes(0, 0), lock);
    }
}
