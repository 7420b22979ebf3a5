import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntFunction;
import java.util.stream.LongStream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.api.transaction.CuratorOp;
import org.apache.curator.retry.ExponentialBackoffRetry;
import org.apache.zookeeper.CreateMode;

/** One timed run. It drives and measures exactly as the Go package internal/trial does. */
final class Trial implements AutoCloseable {
    interface Operation {
        void run() throws Exception;
    }

    interface Caller {
        void run(int caller) throws Exception;
    }

    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    /** Sessions pass from trial to trial, because a JVM can close only about ten a second. */
    private static final Map<String, List<CuratorFramework>> SESSIONS = new HashMap<>();

    final String servers;
    final String path;
    final int sessions;
    final int callers;
    final int size;

    private final long duration;
    private final List<AutoCloseable> recipes = new ArrayList<>();
    private final LongStream.Builder latencies = LongStream.builder();
    private final AtomicLong count = new AtomicLong();
    private int sessionsTaken;
    private long elapsed;
    private Long firstSpan;

    Trial(String servers, String path, int sessions, int callers, int size, long millis) {
        this.servers = servers;
        this.path = path;
        this.sessions = sessions;
        this.callers = callers;
        this.size = size;
        this.duration = millis * 1_000_000;
    }

    /** Returns a connected client, which the caller closes. */
    static CuratorFramework connect(String servers) throws InterruptedException {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(servers)
                .sessionTimeoutMs(30_000)
                .retryPolicy(new ExponentialBackoffRetry(100, 3))
                .ensembleTracker(false) // it would find its way around the delaying proxy
                .build();
        client.start();
        client.blockUntilConnected();
        return client;
    }

    /** Returns one more session, which has written before. */
    CuratorFramework client() throws Exception {
        List<CuratorFramework> open = SESSIONS.computeIfAbsent(servers, key -> new ArrayList<>());
        if (sessionsTaken == open.size()) {
            CuratorFramework client = connect(servers);
            client.delete().forPath(client.create().withMode(CreateMode.EPHEMERAL_SEQUENTIAL).forPath(path + "-warm-"));
            open.add(client);
        }
        return open.get(sessionsTaken++);
    }

    /** Takes the trial's sessions and returns the client of each caller. */
    List<CuratorFramework> clients() throws Exception {
        List<CuratorFramework> byCaller = new ArrayList<>();
        for (int i = 0; i < sessions * callers; i++) {
            byCaller.add(i < sessions ? client() : byCaller.get(i % sessions));
        }
        return byCaller;
    }

    /** Closes the recipe when the trial ends. */
    <T extends AutoCloseable> T closing(T recipe) {
        recipes.add(recipe);
        return recipe;
    }

    /** Returns 100 bytes that carry a number. */
    static byte[] payload(long number) {
        return ByteBuffer.allocate(100).putLong(number).array();
    }

    static long number(byte[] payload) {
        return ByteBuffer.wrap(payload).getLong();
    }

    /** Gives the trial's path size sequential children, whose payloads count from 0. */
    void populate(CuratorFramework client, String prefix) throws Exception {
        List<CuratorOp> batch = new ArrayList<>();
        for (int i = 0; i < size; i++) {
            batch.add(client.transactionOp().create().withMode(CreateMode.PERSISTENT_SEQUENTIAL)
                    .forPath(path + "/" + prefix, payload(i)));
            if (batch.size() == 500 || i == size - 1) {
                client.transaction().forOperations(batch);
                batch.clear();
            }
        }
    }

    /** Runs n callers at once and throws the first failure. */
    static void parallel(int n, Caller body) throws Exception {
        CompletionService<Void> finished = new ExecutorCompletionService<>(THREADS);
        for (int i = 0; i < n; i++) {
            int caller = i;
            finished.submit(() -> {
                body.run(caller);
                return null;
            });
        }
        for (int i = 0; i < n; i++) {
            finished.take().get();
        }
    }

    /**
     * Has every caller repeat its operation for the trial's duration. The clock starts after one
     * operation a caller, and stops with the first to finish after the deadline.
     */
    void loop(IntFunction<Operation> operationOf) throws Exception {
        List<Operation> operations = new ArrayList<>();
        for (int caller = 0; caller < sessions * callers; caller++) {
            operations.add(operationOf.apply(caller));
        }
        AtomicLong finished = new AtomicLong();
        AtomicReference<Long> began = new AtomicReference<>();
        AtomicLong took = new AtomicLong();
        parallel(operations.size(), caller -> {
            while (took.get() == 0) {
                long start = System.nanoTime();
                operations.get(caller).run();
                if (began.get() == null) {
                    if (finished.incrementAndGet() == operations.size()) {
                        began.set(System.nanoTime());
                    }
                    continue;
                }
                long sinceBegan = sample(start) - began.get();
                if (sinceBegan < duration || took.compareAndSet(0, sinceBegan)) {
                    count(1);
                }
            }
        });
        elapsed += took.get();
    }

    /** Times one operation that is worth so many units. */
    void once(int units, Operation operation) throws Exception {
        long start = System.nanoTime();
        span(operation);
        sample(start);
        count(units);
    }

    /** Adds the time that body takes to the trial's clock. */
    void span(Operation body) throws Exception {
        long start = System.nanoTime();
        if (firstSpan == null) {
            firstSpan = start;
        }
        body.run();
        elapsed += System.nanoTime() - start;
    }

    /** Reports whether the duration, counted from the first span, is not yet over. */
    boolean hasTime() {
        return firstSpan == null || System.nanoTime() - firstSpan < duration;
    }

    /** Records the latency of something that began at start, and returns the time now. */
    long sample(long start) {
        long now = System.nanoTime();
        synchronized (latencies) {
            latencies.add(now - start);
        }
        return now;
    }

    void count(long units) {
        count.addAndGet(units);
    }

    static void check(boolean holds, String fault) {
        if (!holds) {
            throw new IllegalStateException(fault);
        }
    }

    String result() {
        long[] sorted;
        synchronized (latencies) {
            sorted = latencies.build().sorted().toArray();
        }
        return count + " " + elapsed + " " + sorted[sorted.length / 2] + " " + sorted[(int) (sorted.length * 99L / 100)];
    }

    @Override
    public void close() throws Exception {
        parallel(recipes.size(), i -> recipes.get(i).close());
    }
}
