import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.leader.LeaderLatch;

/** Each candidate resigns as soon as it leads, and stands again. */
final class Terms implements Workload {
    @Override
    public void run(Trial t) throws Exception {
        List<CuratorFramework> clients = t.clients();
        Room room = new Room(1);
        t.loop(caller -> () -> {
            try (LeaderLatch latch = new LeaderLatch(clients.get(caller), t.path)) {
                latch.start();
                latch.await();
                room.visit(1);
            }
        });
    }
}
