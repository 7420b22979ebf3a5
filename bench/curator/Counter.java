import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.atomic.AtomicValue;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Callers add one to a shared counter. */
class Counter implements Workload {
    @Override
    public void run(Trial t) throws Exception {
        List<DistributedAtomicLong> counters = t.clients().stream().map(client -> counter(client, t)).toList();
        Distinct values = new Distinct();
        t.loop(caller -> () -> {
            AtomicValue<Long> sum;
            do {
                sum = counters.get(caller).increment();
            } while (!sum.succeeded());
            values.add(sum.postValue());
        });
        Trial.check(values.verify() == counters.get(0).get().postValue(), "the counter differs from the number of adds");
    }

    DistributedAtomicLong counter(CuratorFramework client, Trial t) {
        return open(client, t);
    }

    /** Backing off lets some callers through while others sleep: eager retries are several times slower. */
    static DistributedAtomicLong open(CuratorFramework client, Trial t) {
        return new DistributedAtomicLong(client, t.path + "/counter", new ExponentialBackoffRetry(100, 3));
    }
}
