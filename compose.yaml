# LocalStack, for `npm run test:localstack`. WebSocket and HTTP APIs need its Base plan or higher.
services:
  localstack:
    image: localstack/localstack
    ports:
      - 127.0.0.1:4566:4566
      # Each WebSocket API listens on one of these.
      - 127.0.0.1:4510-4559:4510-4559
    environment:
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:?LocalStack needs the auth token of your account}
      # The functions ask for arm64 but are plain JavaScript, so they need no emulation on x86.
      LAMBDA_IGNORE_ARCHITECTURE: '1'
    volumes:
      # LocalStack runs each function in a container of its own.
      - /var/run/docker.sock:/var/run/docker.sock
