import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.queue.QueueBase;
import org.apache.curator.framework.recipes.queue.QueueBuilder;

/**
 * Sessions send size items, and handle them when all are due. The wait in between is off the clock.
 *
 * <p>These are Curator's fastest settings: puts in the background, a pool of workers, and no lock
 * path, so that an item is deleted before it is handled.
 */
abstract class OrderedQueue<Q extends QueueBase<byte[]>> implements Workload {
    static final int LONGEST_DELAY_MILLIS = 200;

    abstract Q build(QueueBuilder<byte[]> builder);

    abstract void send(Q queue, int number) throws Exception;

    @Override
    public void run(Trial t) throws Exception {
        List<CuratorFramework> clients = t.clients().subList(0, t.sessions);
        List<Q> producers = new ArrayList<>();
        for (CuratorFramework client : clients) {
            Q producer = t.closing(build(QueueBuilder.builder(client, null, new Bytes(), t.path)));
            producer.start();
            producers.add(producer);
        }
        t.span(() -> Trial.parallel(t.sessions, session -> {
            for (int number = session; number < t.size; number += t.sessions) {
                send(producers.get(session), number);
            }
            Trial.check(producers.get(session).flushPuts(1, TimeUnit.MINUTES), "puts were not stored");
        }));
        Thread.sleep(LONGEST_DELAY_MILLIS);

        Distinct items = new Distinct();
        CountDownLatch handled = new CountDownLatch(t.size);
        List<ExecutorService> pools = new ArrayList<>();
        t.span(() -> {
            for (CuratorFramework client : clients) {
                AtomicLong previous = new AtomicLong(System.nanoTime());
                ExecutorService workers = Executors.newFixedThreadPool(t.callers);
                pools.add(workers);
                t.closing(build(QueueBuilder.builder(client, Bytes.consumer(item -> {
                    t.sample(previous.getAndSet(System.nanoTime()));
                    items.add(Trial.number(item));
                    handled.countDown();
                }), new Bytes(), t.path).executor(workers))).start();
            }
            handled.await();
        });
        pools.forEach(pool -> t.<AutoCloseable>closing(pool::shutdown));
        t.count(items.verify());
        Trial.check(clients.get(0).checkExists().forPath(t.path).getNumChildren() == 0, "items are left");
    }
}
